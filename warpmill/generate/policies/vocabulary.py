"""The words that kernels are named with, by subject."""

from dataclasses import dataclass

from warpmill.generate.tree.types import (
    BOOL,
    INT,
    MAT22,
    MAT33,
    QUAT,
    REAL,
    SPATIAL,
    TILE,
    TRANSFORM,
    UINT,
    VEC2,
    VEC3,
    VEC4,
)


@dataclass(frozen=True, kw_only=True)
class Theme:
    """Each field is a list of words. Those for arrays are singular: the array takes the plural."""

    verbs: str
    subjects: str
    scalars: str
    vectors: str
    # Arguments that are the same for every thread.
    settings: str
    # Intermediate results.
    results: str
    vector_results: str
    # What an index array points at.
    items: str
    structs: str


PARTICLES = Theme(
    verbs="integrate advance step update predict relax",
    subjects="particles cloth_nodes grains droplets points vertices",
    scalars="mass radius density charge age temperature pressure weight lifetime",
    vectors="position velocity force normal target displacement accel color",
    settings="dt damping drag stiffness max_speed friction restitution mass_scale",
    results="energy impulse_size strength decay heat load gain influence work spread pull excess share damped",
    vector_results="impulse push drift correction momentum step thrust lift swirl offset pull_dir",
    items="particle neighbor parent cell",
    structs="Particle Emitter Node",
)
CONTACTS = Theme(
    verbs="resolve solve evaluate project apply detect",
    subjects="contacts collisions penetrations constraints springs joints",
    scalars="depth thickness rest_length compliance margin inv_mass multiplier gap radius",
    vectors="point normal tangent velocity anchor offset force axis",
    settings="ke kd mu relaxation tolerance dt slop baumgarte",
    results="penalty violation fn ft bias_term effort slip stretch overlap demand rebound softness delta_lambda",
    vector_results="impulse reaction friction_force separation correction arm push slip_dir rel_velocity",
    items="body shape contact edge",
    structs="Contact Constraint Material",
)
BODIES = Theme(
    verbs="update compute propagate integrate accumulate eval",
    subjects="bodies links joint_frames wrenches kinematics elements",
    scalars="mass joint_angle joint_speed armature volume limit gear stiffness",
    vectors="com joint_axis local_point torque omega velocity extent force",
    settings="dt angular_damping gain k_mu k_lambda max_torque blend_factor",
    results="effort energy power_term strain_measure load compliance reach drive sway tension wear margin_left",
    vector_results="arm moment accel axis_world lever spin_rate traction bias_force sweep",
    items="body joint link parent",
    structs="Body Joint Link",
)
FIELDS = Theme(
    verbs="diffuse advect smooth relax update evolve",
    subjects="field grid pressure heat waves flow",
    scalars="pressure density temperature height source potential viscosity level concentration",
    vectors="velocity flux gradient wind vorticity force",
    settings="dt dx diffusion decay_rate omega amplitude frequency wave_speed",
    results="residual divergence flux_term change forcing response energy inflow outflow mixing balance surplus",
    vector_results="flow curl drift transport swirl shear_flow wake",
    items="cell face neighbor region",
    structs="Cell Medium Sample",
)
IMAGES = Theme(
    verbs="shade filter blend tonemap composite sample",
    subjects="pixels image samples texels rays layers",
    scalars="luminance alpha depth roughness exposure mask_value shadow coverage",
    vectors="color normal albedo light_dir emission view_dir",
    settings="gamma contrast brightness gain threshold ambient sharpness",
    results="intensity tone shade glow attenuation highlight specular haze fresnel occlusion grain",
    vector_results="radiance tint diffuse reflection shaded half_dir glint",
    items="pixel material light texel",
    structs="Pixel Light Surface",
)
NUMERICS = Theme(
    verbs="update compute accumulate apply reduce normalize",
    subjects="weights rows residuals scores activations entries",
    scalars="value weight gradient bias residual moment score target coefficient",
    vectors="point feature direction embedding centroid",
    settings="alpha beta lr momentum eps weight_decay scale temperature",
    results="loss update_term estimate error_term correction signal term logit margin decay penalty score_delta",
    vector_results="step shift estimate_vec mean_dir residual_vec spread_vec",
    items="row column entry batch",
    structs="Entry Record State",
)

# Words for the types that themes do not name.
NOUNS = {
    VEC2: "uv coord slope_2d plane_point",
    VEC4: "rgba plane coeffs blend_weight",
    MAT22: "metric shear covariance_2d",
    MAT33: "inertia deformation stress covariance basis hessian",
    QUAT: "rotation orientation rest_rotation",
    TRANSFORM: "pose frame joint_frame shape_frame",
    SPATIAL: "twist wrench motion",
    INT: "count label level rank tag priority",
    UINT: "key bitmask code signature",
    BOOL: "active enabled valid visible fixed",
    TILE: "block chunk panel segment strip patch",
}
UNIFORM_NOUNS = {
    VEC3: "gravity wind origin up_axis center",
    INT: "stride base_level period offset_count",
    UINT: "salt filter_bits",
}
CONSTANTS = {REAL: "SCALE GAIN DAMPING BIAS FALLOFF RATE STIFFNESS", INT: "NUM_STEPS NUM_TAPS ORDER SUBSTEPS"}
SETTINGS_STRUCTS = "Params Settings Config Options"
HELPER_VERBS = "compute eval get estimate apply"
ACCUMULATORS = "total acc sum_value running"
LOOP_VARIABLES = "k m s t r u w"
THREAD_NAMES = {
    1: ("tid", "tid", "i", "idx"),
    2: ("i j", "i j", "row col", "world_id tid"),
    3: ("i j k", "x y z"),
}


def plural(noun: str) -> str:
    if noun in NOUNS[BOOL].split():
        return noun + "_flags"
    if noun.endswith("axis"):
        return noun[:-2] + "es"
    if noun.endswith("y") and noun[-2:-1] not in "aeou":
        return noun[:-1] + "ies"
    if noun.endswith("ius"):
        return noun[:-2] + "i"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")
