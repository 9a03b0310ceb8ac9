"""The one declaration of what a store holds: fields, skeletons, grasps and manifests. No I/O."""
