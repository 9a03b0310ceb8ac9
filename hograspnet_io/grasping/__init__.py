"""The hand in the handled object's frame: phases and stable grasps."""
