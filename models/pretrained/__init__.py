"""Captions from a pretrained vision-language model, for people who have none to train on."""
