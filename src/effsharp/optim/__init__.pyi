from .gauss_newton.fitting.fit import Fit as Fit
from .gauss_newton.optimizer import GaussNewton as GaussNewton
from .kfac import KFAC as KFAC
from .natural_gradient import NaturalGradient as NaturalGradient
from .sgn.optimizer import SGN as SGN
from .spgd import SPGD as SPGD
