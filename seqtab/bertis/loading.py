"""Either network from its recipe and weights."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from seqtab.bertis.answers import BertisNetwork
from seqtab.bertis.model import Bertis
from seqtab.bertis.network import Network
from seqtab.bertis.thesis_answers import ThesisNetwork
from seqtab.bertis.thesis_model import ThesisBertis
from seqtab.errors import bad_input
from seqtab.schemas.bertis_recipes import BertisRecipe, SequenceRecipe


def load_model(recipe: SequenceRecipe, weights: Path | None) -> Bertis | ThesisBertis:
    """Without weights, the model from which training starts."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.optimisation.seed)
        model = Bertis(recipe) if isinstance(recipe, BertisRecipe) else ThesisBertis(recipe)
    if weights is not None:
        try:
            model.load_state_dict(load_file(weights))
        except (OSError, SafetensorError, RuntimeError) as error:
            problem = "these weights are missing, damaged or from another recipe"
            raise bad_input(weights, problem, "Copy the whole model folder again") from error
    return model


def load_network(recipe: SequenceRecipe, weights: Path | None, device: str = "cpu") -> Network:
    """Without weights, the untrained network."""
    model = load_model(recipe, weights).to(device)
    return BertisNetwork(model) if isinstance(model, Bertis) else ThesisNetwork(model)
