"""What `ray up` runs on the nodes."""
