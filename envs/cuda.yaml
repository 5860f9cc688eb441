# conda env create -f envs/cuda.yaml, then `pip install --no-deps -e .` inside it.
name: effsharp-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.14
  - pytorch-gpu >=2.11
  - torchvision >=0.26
  - charset-normalizer >=3.3
  - filelock >=3.13
  - jinja2 >=3.1
  - lazy-loader >=0.4
  - matplotlib-base >=3.9
  - numpy >=1.26
  - openpyxl >=3.1
  - pandas >=2.1
  - psutil >=5.9
  - pyarrow >=15
  - pydantic >=2.7
  - pylatexenc >=2.10
  - pyyaml >=6
  - scikit-learn >=1.4
  - scipy >=1.13
  - tenacity >=8.2
  - tqdm >=4.66
  - pip
  - pip: # conda-forge has none of these
      - asdfghjkl==0.1a5
      - clevercsv>=0.8
      - pytorch-optimizer>=4.1
      - snakemake>=9.27,<10
      - snakemake-executor-plugin-slurm>=2.8
