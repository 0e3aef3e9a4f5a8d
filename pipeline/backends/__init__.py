"""How workers reach a pretrained model: a vision-language model, local or served, and the image-text model."""
