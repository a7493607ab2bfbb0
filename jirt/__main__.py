from jirt.cli import main

raise SystemExit(main())
