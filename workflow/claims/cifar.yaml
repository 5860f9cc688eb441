# What the effective-sharpness paper prints about CIFAR-10. Only the claims table reads this.
paper: sharpness

claims:
  cifar_params:
    location: "Table III"
    claim: "The ResNet-18's parameters"
    printed: "11173962"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_kfac_accuracy:
    location: "Table VI, Fig. 12"
    claim: "K-FAC's final and best test accuracy (%)"
    printed: "90.5, 90.7"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_sgd_accuracy:
    location: "Table VI, Fig. 12"
    claim: "SGD's final and best test accuracy (%)"
    printed: "86.2, 86.5"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_lead:
    location: "§5.13"
    claim: "K-FAC's lead over SGD, in points"
    printed: "4.3"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_kfac_sharpness:
    location: "Table VI"
    claim: "K-FAC's mean and peak λ_max(H)"
    printed: "6424, 60219"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_kfac_sharpness_ends:
    location: "§5.13"
    claim: "K-FAC's λ_max(H) at the first and last epoch"
    printed: "1943, 27380"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_sgd_sharpness:
    location: "Table VI"
    claim: "SGD's mean, least and peak λ_max(H)"
    printed: "156, 97, 282"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_sharpness_ratio:
    location: "Abstract, Fig. 12"
    claim: "K-FAC's mean sharpness over SGD's"
    printed: "41×"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_epochs_to_85:
    location: "§5.13"
    claim: "Epochs that K-FAC and SGD need for 85.5%"
    printed: "5, 18"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_wall_time:
    location: "Table VI"
    claim: "Wall time of K-FAC and SGD, in seconds"
    printed: "2097, 1190"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_epoch_cost:
    location: "§5.14"
    claim: "K-FAC's cost per epoch relative to SGD"
    printed: "1.76×"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_speedup:
    location: "§5.14"
    claim: "K-FAC's speed-up to SGD's final accuracy"
    printed: "2.8×"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_screening:
    location: "Table VIII"
    claim: "Accuracy (%) after 5 epochs, by damping and then step size"
    printed: "61.9, 80.5, 85.7; 65.6, 82.8, 84.3; 67.2, 82.9, 81.9"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_screening_floor:
    location: "Table VIII"
    claim: "Every screened setting exceeds this accuracy (%)"
    printed: "> 60"
    not_run: "the workflow has no CIFAR-10 experiment"
  cifar_period_50:
    location: "§5.13"
    claim: "Accuracy (%) of K-FAC with an update period of 50"
    printed: "10.0"
    not_run: "the workflow has no CIFAR-10 experiment"
