"""The graphs of SAM 2.1."""

from figureground.models.configs.sam import SAM_INPUT_SIZE, TRACKER_INPUT_SIZE
from figureground.models.graph_specs.base import GraphSpec, GraphVariant
from figureground.models.hub import HubFile

SAM_WEIGHTS = HubFile(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
)

GRAPH_SPECS = [
    GraphSpec(
        name="sam",
        builder="figureground.networks.sam:build_sam_graph",
        list_variants=lambda: [GraphVariant("base", SAM_INPUT_SIZE)],
        hub_files=(SAM_WEIGHTS,),
    ),
    *(
        GraphSpec(
            name=name,
            builder="figureground.networks.sam_tracker:build_tracker_graph",
            list_variants=lambda: [GraphVariant("base", TRACKER_INPUT_SIZE)],
            hub_files=(SAM_WEIGHTS,),
        )
        for name in ("sam-encoder", "sam-decoder", "sam-memory", "sam-attention")
    ),
]
