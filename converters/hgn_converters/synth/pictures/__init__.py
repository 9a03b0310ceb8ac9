"""What the cameras record: the room, the person, and the faults of the sensors."""
