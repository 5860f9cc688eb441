# What the effective-sharpness paper says about measuring at full size. Only the claims table
# reads this.
paper: sharpness
data: official CIFAR-10

settings:
  resnet18:
    - {model.width: 64, seed: 42}

claims:
  resnet18_params:
    location: "Table III"
    claim: "The ResNet-18's parameters"
    printed: "11173962"
    measure: params
    expect: "= 11173962"
  resnet18_intractable:
    location: "Abstract, §5.13"
    claim: "S_eff cannot be measured at 11.2 million parameters"
    printed: "intractable"
    measure: worst_residual
    expect: "> 0.01"
    quantity: "the largest relative residual of S_eff that Lanczos was left with, on a CPU"
    note: "The paper names Lanczos as future work. This is on a small sample after brief training."
  resnet18_general_holds:
    location: "Corollary IV.4"
    claim: "The bound holds, here at 11.2 million parameters"
    printed: "holds"
    measure: bound_ratio
    expect: "≥ 1"
    quantity: "the bound over the S_eff of F + γI"
