"""Reading files as people save them: the same result as a clean file, or a message why not."""
