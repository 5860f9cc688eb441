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
    location: "§5.13, §7"
    claim: "Lanczos, which the paper leaves to future work, measures S_eff at 11.2 million parameters"
    printed: "intractable with dense matrices"
    measure: worst_residual
    expect: "≤ 0.01"
    quantity: "the largest relative residual of S_eff that it was left with, on a CPU"
    note: "This is on 64 images after brief training."
    own: true
  resnet18_general_holds:
    location: "Corollary IV.4"
    claim: "The bound holds, here at 11.2 million parameters"
    printed: "holds"
    measure: bound_ratio
    expect: "≥ 1"
    quantity: "the bound over the S_eff of F + γI"
