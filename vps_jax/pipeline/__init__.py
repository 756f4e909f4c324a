"""From a data set to batches: TFDS builders, prepared copies, the loader and augmentation."""
