"""What a collector does with spools: whose they are, when their files go, and the one that it writes itself."""
