"""The compiled replay: arrays in, decisions out. It sees no file, clock or data frame."""
