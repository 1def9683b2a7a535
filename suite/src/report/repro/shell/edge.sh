# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# The edge of a word, which Linux and macOS spell differently.
edge='\b'
[[ a =~ $edge ]] || edge='[[:<:]]|[[:>:]]'
