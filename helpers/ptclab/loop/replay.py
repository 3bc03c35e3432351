from .saved import Divergence as Divergence
from .saved import replay as replay
