"""Reading and writing files: images, tables, downloads and atomic writes."""
