"""HOGraspNet (Cho et al., ECCV 2024)."""
