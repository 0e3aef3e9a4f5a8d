"""The operations that the flows are made of, one in each file.

A file has a function for the flow, such as `transcribe(run, corpus)`. That builds an `Op`, hands it to `run.map`, and
adds the results to the corpus or to the captions. Below it is the function that workers run.
"""
