from videoprose.pipeline.cli import program

raise SystemExit(program())
