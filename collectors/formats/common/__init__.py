"""What the formats share in turning a record into a call."""
