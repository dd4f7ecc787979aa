#!/bin/sh
# Drops the header and the rows that lack a value. raw.csv is made up, from a seeded formula.
tail -n +2 "$1" | grep -v NA > "$2"
