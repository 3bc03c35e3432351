from .run import last_interrupted as last_interrupted
