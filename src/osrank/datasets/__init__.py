"""One reader for each way that people hold faces, and the simulator."""
