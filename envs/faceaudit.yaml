# For `snakemake --software-deployment-method conda`, in a checkout. Paths start at .snakemake/conda/.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint ../../envs/pins.txt
      - --editable ../..
