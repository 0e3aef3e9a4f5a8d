from videoprose.pipeline.cli import main

raise SystemExit(main())
