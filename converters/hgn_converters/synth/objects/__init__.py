"""The 30 objects: closed meshes of true size, with textures. Lengths are centimetres."""
