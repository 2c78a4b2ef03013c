from warpmill.cli.main import main

main()
