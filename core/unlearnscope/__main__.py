from unlearnscope.cli import main

main()
