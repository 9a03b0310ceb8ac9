"""Pictures, recordings and meshes of a take."""
