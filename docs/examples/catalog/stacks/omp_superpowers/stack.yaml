name: omp_superpowers
harness: omp
recipes: [superpowers]
instructions: identity.md
