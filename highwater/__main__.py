from highwater.cli import main

main()
