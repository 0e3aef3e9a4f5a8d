"""The per-video work that the stages and `Captioner` share: each is a journal of what is done, and a worker."""
