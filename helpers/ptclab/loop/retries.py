from .request import describe as describe
