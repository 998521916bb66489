from leastwise.model import lm
from leastwise.errors import *
from leastwise.matrices import *
