"""Either network from its recipe and weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from seqtab.bertis.network.model import Bertis
from seqtab.bertis.thesis.model import ThesisBertis
from seqtab.data.integrity import blaming_damage
from seqtab.schemas.bertis_recipes import BertisRecipe, SequenceRecipe


def load_model(recipe: SequenceRecipe, weights: Path | None) -> Bertis | ThesisBertis:
    """Without weights, the model from which training starts."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.optimisation.seed)
        model = Bertis(recipe) if isinstance(recipe, BertisRecipe) else ThesisBertis(recipe)
    if weights is not None:
        with blaming_damage(weights):
            model.load_state_dict(load_file(weights))
    return model
