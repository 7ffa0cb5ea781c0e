name: omp_superpowers
extends: dev
harness: omp
recipes: [superpowers]
instructions: identity.md
