from lifilab.cli.main import main

main()
