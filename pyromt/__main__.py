from pyromt.cli.main import main

main()
