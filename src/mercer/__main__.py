from mercer.cli import main

raise SystemExit(main())
