"""The loss and post-processing of models that predict a class and a mask for each query."""
