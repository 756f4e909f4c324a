"""Videos, images, label files and archives."""
