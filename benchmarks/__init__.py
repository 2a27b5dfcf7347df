"""Speed, measured as ratios beside a peer in the same run."""
