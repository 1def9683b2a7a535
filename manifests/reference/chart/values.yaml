# A bug to switch on; `shakedown-reference-operator --help` lists them.
defect: none
