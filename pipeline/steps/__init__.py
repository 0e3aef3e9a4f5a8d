"""The work that the stages and `Captioner` call. All but training are a journal of what is done, and a worker."""
