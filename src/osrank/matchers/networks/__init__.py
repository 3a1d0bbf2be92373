"""The architectures. Module names are those of the released files, so that loading is strict."""
