# conda env create -f environment.yml    (run in this folder; mamba and micromamba work too)
# docs/installing.md says how to choose a CUDA or a CPU-only build of PyTorch.
name: tfm-course
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch=2.13.0
  - numpy>=1.26
  - safetensors>=0.4
  - tqdm>=4.66
  - jupyterlab>=4.2
  - ipykernel>=6.17
  - matplotlib-base>=3.8
  - seaborn-base>=0.13
  - scikit-learn>=1.4
  - scipy>=1.11
  - platformdirs>=4
  - unearth>=0.18
  - jieba>=0.42
  - tokenizers>=0.20
  - openpyxl>=3.1
  - wcwidth>=0.9
  - jinja2>=3.1
  - huggingface_hub>=1.2
  - anywidget>=0.9
  - sacrebleu>=2.4
  - pytest>=8.1
  - nbval>=0.11
  - pytest-xdist>=3.6
  - pip
  - pip:
      # The course itself, and with it the Chinese font, chardet and OpenCC.
      - --editable .
