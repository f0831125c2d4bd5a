"""Every threshold of the adaptive learner and of the verdict, with what it trades.

Odds are log Bayes factors. A separation is a distance between means, in deviations of the noise.
"Over ε" marks a number that is divided by the learner's `epsilon`.
"""

from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels


@dataclass(frozen=True)
class Tuning:
    # Batches and memory.
    smallest_batch: int = 16
    """Episodes. Fewer react sooner to a new state, and pay for more planning and reviews."""
    largest_batch: int = 512
    """Also the most copies of a Gymnasium environment that are made."""
    batch_share: float = 0.1
    """Of the episodes so far, so rounds grow as their logarithm and little is overspent."""
    batch_bytes: int = 64 << 20
    """A batch's observations are all held until it is stored."""
    kept_rows: int = 200_000
    """Observations in the store. Decoding them again is the cost of every change of states."""
    kept_bytes: int = 256 << 20
    """The same for wide observations. Actions, rewards and labels may take up to half of it."""
    kept_share: float = 0.5
    """Of the room, after thinning. Less loses more, and more thins more often."""
    most_steps: int = 100_000
    """That a test of single steps reads. More would only show dependences too weak to matter."""

    # Observations that repeat exactly.
    most_looks: int = 100_000
    """Distinct observations. Beyond this, a state for each cannot be explored anyway."""
    fewest_looks: int = 100
    """So few distinct observations say nothing against their repeating."""
    lone_looks: float = 0.95
    """If a larger share of them was seen only once, they are noisy."""
    episodes_to_judge_repeats: int = 150
    """From here on, a repeat within one episode no longer counts: a background explains it."""
    fewest_repeats: int = 20
    """The most weight of one pair, in the chance that two of its visits end alike."""
    certain_agreement: float = 0.9
    """Above this chance the world is nearly deterministic, so it shows no moving distractor."""
    least_agreement: float = 0.15
    """Below this, looks differ mostly by noise. Three equal outcomes, as on ice, give 0.33."""
    least_level_agreement: float = 0.05
    """The same for any one level, since noise may begin late."""
    fewest_distracted_looks: int = 24
    """With no more looks than this, exploring all of them is cheaper than learning states."""
    distractors_growth: float = 4.0
    """Learned states get another try against looks when the episodes have grown by this."""
    hidden_entropy: float = 0.5
    """Nats of the looks that learned states must drop to be worth their risk. A coin has 0.69."""
    plainly_hidden_entropy: float = 1.5
    """If they drop this much, they may still lack a few states, which more episodes will find."""
    negligible_dependence: float = 0.01
    """Nats a step that those missing states may account for."""

    # The sample for one search for states.
    least_sample: int = 4000
    """Visits, for one codebook of all levels. A cut through a few states needs about this many."""
    least_level_sample: int = 1500
    """The same for a codebook of one level, of which there are many to fit."""
    sample_per_transition: int = 32
    """Visits. The bound keeps a search's cost from growing with the episodes."""
    sample_rows: int = 60_000
    """Bounds a search's time with thousands of transitions."""
    sample_values: int = 1 << 25
    """Bounds its residuals to 128 MiB with wide images."""
    cut_values: int = 1 << 24
    """Of one class. Cutting it takes several copies of these."""
    quick_sample_share: float = 0.5
    """For a search without cuts. Surprises show in a few visits."""
    single_state_effort: float = 8.0
    """Times the sample while there is one state. The first split has no known past to help it."""
    audit_effort: float = 3.0
    """Times the sample just before stopping, when a missed split would be missed for good."""
    early_levels: int = 10
    """Added to a visit's level before early ones are preferred. Lower prefers them more."""
    reward_values: int = 8
    """Rewards with more distinct values than this are compared by quartile."""

    # The noise.
    noise_floor: float = 1e-3
    """Of the variance between states, in every direction. It caps separations at about 60."""
    full_covariance_width: int = 400
    """Up to this many features, a full eigendecomposition costs less than the rest of a search."""
    noise_rows: int = 8000
    """For a full covariance: twenty for each feature at that width."""
    wide_noise_rows: int = 2400
    """For the strong axes alone, which show in fewer."""
    strong_axes: tuple[int, ...] = (32, 160)
    """How many to look for. The second is tried only if all of the first are strong."""
    strong_variance: float = 2.0
    """Times the variance elsewhere. A weaker axis gains less than its estimate's error costs."""
    least_held_out_share: float = 0.25
    """Of an axis's fitted variance. A rare distractor may be absent from the held-out rows."""
    least_variance: float = 1e-11
    """In scaled features. Less is rounding error, yet a distractor may be 10⁵ times louder."""
    least_wide_variance: float = 1e-6
    """The same for the strong axes, which are found in single precision."""
    drift_penalty: float = 0.1
    """A ridge, in visits. A state that occurs at one level only cannot be told from a clock."""
    perfect_separation: float = 1000.0
    """Reported in place of anything larger, so that a file holds no infinity."""

    # Splitting.
    split_odds: float = 7.0
    """Besides the price of the cuts tried. Lower finds faint states sooner, and invents more."""
    fewest_to_split: int = 12
    """Visits. Even a perfect cut of fewer could not reach those odds."""
    smallest_state: int = 3
    """Visits. One or two may be wild values."""
    surprise_deviations: float = 5.0
    """That each two of three folds must agree by. Thousands of pasts are tested in every search."""
    least_surprise: float = 2.0
    """A squared separation. With many visits, a smaller shift is significant and is no state."""
    components: int = 3
    """Principal axes that are cut, of each kind. Later searches reach the others."""
    exemplars: int = 4
    """Visits whose likeness is cut, of each kind. They show a state too rare for a component."""
    probes_tested: int = 12
    """Of each kind, the most that get the exact test, which is the slow part."""
    promising_score: float = 10.0
    """The excess χ² that a probe needs for that. A cut that could pass has well over this."""
    least_probe_variance: float = 0.1
    """In the noise's units. Keeps a nearly constant probe from looking promising."""
    fresh_share: float = 0.9
    """Of a cut's visits, that no better cut has taken. Overlapping cuts describe the same state."""
    echo_odds: float = 7.0
    """For an action to explain a cut, before it is repeated in all states."""
    echoes_tried: int = 4
    """In one search, the best explained first. Most cuts concern one state, and find no echo."""
    echo_steps: int = 4
    """That refine the cut's direction from all states, since the first has only a few visits."""
    least_echo: float = 1.0
    """A separation. Two values that make up all the noise in a direction are at least 2 apart."""
    echo_gap: float = 4.0
    """Between a state's two sides, in their own spread. Halves of a uniform line have 3.46."""

    # Sharpening and merging.
    decisive_lead: float = 12.0
    """In log likelihood. Looks this clear are not weighed against the past and the future."""
    sure_lead: float = 4.0
    """A label with less is not counted, or decoding errors would pass for rare transitions."""
    agreeing_share: float = 0.9
    """Of kept observations that must agree, for a dropped one like them to take their label."""
    sharpenings: int = 4
    """Reassignments between merges. Labels that take longer to settle are slices of one state."""
    settled_share: float = 0.005
    """Of labels that may still move, as those on a border always do."""
    refit_noise_share: float = 0.03
    """When fewer move, only the means are fitted again, which is far cheaper than the noise."""
    inseparable: float = 2.9
    """A separation. The two halves of one Gaussian are 2.65 apart, so closer classes merge."""
    separation_deviations: float = 3.0
    """Standard errors added to that, so a few stray visits do not stay a state."""
    merge_odds: float = 5.0
    """Classes that differ by less are merged. It is below `split_odds`, or they would flicker."""
    merge_partners: int = 2
    """Tested for each class, which keeps merging linear in the number of states."""
    similar_pasts: float = 0.7
    """The overlap of pasts that a partner needs. With less, the test is sure to keep them apart."""

    # When to search.
    passes: int = 4
    """Of splitting and merging, in one review. Then new episodes help more than another pass."""
    audit_passes: int = 64
    """The same before stopping, while each pass sets a record. A corridor yields one a pass."""
    search_growth: float = 1.02
    """Of the evidence, between searches for surprises. These find the frontier, so are frequent."""
    thorough_growth: float = 1.25
    """Between searches with cuts, which cost several times as much."""
    audit_growth: float = 1.06
    """The same when nothing seems to be missing."""
    retest_growth: tuple[float, float] = (1.5, 1.1)
    """Of one state's sample, before it is cut again: as a rule, and when nothing seems missing."""
    refit_growth: float = 1.5
    """Of the episodes, before a decoder whose states have not changed is made more precise."""
    few_states: int = 12
    """Up to this many, any new state has the cuts tried again at once, since that is cheap."""
    fruitful_growth: float = 1.1
    """Above that, the states must have grown by this much."""

    # Backgrounds.
    background_episodes: int = 400
    """They are sought at each doubling up to this. Comparing all pairs of more is too slow."""
    background_axes: int = 24
    """The most directions that they can take. Each kind of background uses one."""
    lasting_share: float = 0.5
    """Of a direction's variance at the start, that must still be there at the end."""
    lasting_deviations: float = 3.0
    """The significance that this needs, among those axes."""
    cluster_gap: float = 1.5
    """A jump by this factor in the sorted distances between episodes means distinct kinds."""
    most_kinds: int = 64
    """Episodes of any further kind are strays. Every state may be multiplied by this."""
    blinding: float = 10.0
    """Deviations of a background that are added to the noise, to see the states without it."""
    loud_background: float = 2.0
    """The variance, in the noise's units, at which a background would begin to cut a state."""
    most_nuisances: int = 32
    """Directions added to the noise for that. Each also takes some signal away."""

    # Clusters of looks.
    rows_per_cluster: int = 16
    """Enough for a mean. Far too many clusters do no harm, since those that touch are merged."""
    most_clusters: int = 2048
    """Merging them takes memory as the square of this."""
    clustering_work: float = 5e9
    """Multiplications in one step of k-means, which is under a second."""
    clustering_patience: int = 4
    """Times the largest sample. Once that many rows have shown no clusters, more will not."""
    clustering_steps: int = 5
    """Well-separated clusters settle in these, and others are of no use."""
    least_control: float = 0.15
    """How much likelier the same action must make the same cluster. A distractor scores 0."""

    # Other features.
    folded_axes: int = 6
    """Leading components that are folded. Rings and signs are the loudest thing in their data."""
    most_folded_states: int = 64
    """Folds bend a continuum, so its slices no longer touch. More states than this are slices."""
    heavy_kurtosis: float = 6.0
    """A Gaussian's is 3, and Laplace's 6."""
    tail_rows: int = 2000
    """Visits from which that is judged."""
    squashing_gain: float = 1.3
    """In squared separation, for which the tails are drawn in. A smaller one may be chance."""
    most_squashed_states: int = 24
    """With more states the features are evidently good, and are left alone."""
    lesson_rows: int = 2000
    """That a user's regressor is fitted to. A checkpoint holds them."""
    lesson_targets: int = 16
    """Outputs for each of the state, the past and the future. More are projected at random."""
    lesson_growth: tuple[float, float] = (1.3, 3.0)
    """Of the episodes between fits of it: for one codebook, and for one at each level."""
    overlapping: float = 7.0
    """A separation. States further apart are confused too rarely for a regressor to do harm."""
    regressor_gain: float = 1.03
    """The factor by which it must make closer ones say more. Chance alone gives about 1%."""
    fewest_to_teach: int = 100
    """Visits. From fewer, a flexible regressor only learns the noise."""

    # Choosing between ways of reading observations.
    episodes_to_judge_looks: int = 150
    """Before this, every way finds too little for a comparison."""
    looks_growth: float = 2.0
    """Of the episodes between comparisons, so that all of them cost twice the last."""
    final_looks_growth: float = 1.3
    """The same just before stopping, and while levels that are apart may yet be pooled."""
    levels_judged: int = 3
    """The first ones, which have the best known pasts."""
    ample_information: float = 0.3
    """Nats a visit. If the states say this much of the past and future, no rival is tried."""
    own_looks_gain: float = 1.2
    """The factor by which a rival must say more, since changing loses what has been learned."""
    own_looks_odds: float = 20.0
    """And the nats besides, for when both say almost nothing."""
    confined_share: float = 0.8
    """A state with this share of its visits at one level belongs to that level."""
    homes_per_state: float = 3.0
    """If transitions differ by level, so does a state spread over fewer levels than this."""
    confined_states: float = 0.6
    """If this share of the states do, each level gets a codebook of its own."""
    levels_pooled: int = 6
    """Whose own states are compared, to see whether one codebook would do after all."""
    pooled_states_share: float = 0.7
    """It must have at most this share of their states, or they do not look alike."""
    kept_information: float = 0.9
    """And keep this share of what they say."""
    most_divisions: int = 2
    """After so many changes of mind, the levels stay apart, which is always safe."""
    episodes_to_judge_slices: int = 300
    """Before this, true states may touch only because their means are rough."""
    many_slices: int = 10
    """So many touching states mean a continuum. A few may be faint but real."""
    touching: float = 4.0
    """A separation. Equal slices of a uniform line are √12, or 3.46, apart."""
    packed_states: float = 4.0
    """For each feature. With more, states lie side by side, as the cells of a continuum do."""
    touching_when_packed: float = 5.0
    """The separation then. Real states that close are confused a few times in a hundred."""

    # Sharing between levels.
    sharing_odds: float = 7.0
    """For levels to differ. Lower costs episodes in stationary worlds, and higher finds it late."""
    sharing_tolerance: float = 0.1
    """Nats a visit by which they may differ anyway, as decoding errors make them do."""
    lingering_tolerance: float = 0.5
    """The same when actions stick, which leaves more that the state does not explain."""
    most_eras: int = 5
    """With more, no level shares with another: the test is then finding chance likenesses."""
    most_sharing_values: int = 1 << 23
    """Levels times random outcomes. A larger table is not tested, and its levels stay apart."""
    sharing_growth: tuple[float, float] = (1.15, 1.5)
    """Of the episodes between tests: while anything is shared, and when nothing is."""
    reward_deviations: float = 5.0
    """For a pair's reward to depend on the level. Thousands of pairs are tested."""
    exact_reward_repeats: int = 6
    """After so many repeats without any noise, every difference between levels is real."""
    cheap_pairs: int = 600
    """With no more pairs than this, each is tried at every level."""
    paying_visits: int = 24
    """Until a pair that pays well has these, it is tried twice at each level."""
    visits_to_be_certain: int = 8
    """Elsewhere, after which a pair's new outcome at one level is suspect."""
    visits_to_a_suspect: int = 8
    """At that level. So many of the same outcome reach `sharing_odds`."""

    # Visits that are needed.
    pooled_visits: float = 1.6
    """Over ε, to each pair, to show its new states. An outcome of chance 2ε then comes thrice."""
    least_pooled_visits: float = 0.5
    """Over ε: the least at each level, when levels share their looks and nothing else."""
    visits_in_an_era: float = 0.2
    """Over ε, with a few eras. Those often come and go, so little is spent on them."""
    own_level_visits: float = 2.5
    """Over ε, to each pair, when every level must find its states by itself."""
    own_level_rows: float = 24.0
    """Over ε: the least for such a level as a whole, since a cut needs visits and not pairs."""
    steady_share: float = 0.15
    """A level that has this share fewer states than the one before may have missed a split."""
    visits_after_a_drop: float = 3.0
    """Times the usual, for such a level."""
    cheap_visits: float = 30.0
    """Over ε: spread over all pairs of exact looks, in case some are random."""
    most_cheap_visits: float = 0.3
    """Over ε: the most of those for one pair."""
    surprise_visits: float = 2.5
    """Over ε, times the share of pairs that proved random. A deterministic world needs none."""
    reach_exponent: float = 1.5
    """Accuracy is bought as this power of a state's reach, so rare ones get little."""
    stationary_accuracy: float = 0.4
    """Of 1/ε² visits, when one table serves all levels. The doubt about the plan buys the rest."""
    easy_chance: float = 0.4
    """Of getting to a needed visit. The thin pass takes only these, to reach the horizon soon."""
    untried_share: float = 0.05
    """Of the usual least chance, for a pair that was never tried at any level."""
    window_visits: float = 8.0
    """A need is given up if it gets under half of this many promised visits."""
    visits_step: float = 1.5
    """Between the counts that spare episodes fill up to. Smaller is more even, and slower."""

    # Steering.
    most_tasks: int = 32
    """Plans in a batch. Each costs a backward pass, and spreads the episodes better."""
    plan_values: int = 1 << 22
    """Bounds the memory of those plans at long horizons."""
    least_followed: float = 0.04
    """A rarer transition, which may be a decoding error, adds nothing to a batch's size."""
    onward_discount: float = 0.98
    """After a needed visit, whose outcome is uncertain. It puts the nearer ones first."""
    jitter: float = 1e-4
    """Random reward that breaks ties. Over 1,000 steps it stays below any real need."""
    rivals: int = 6
    """Plans for resampled counts. Their mean loss is needed only to within a factor of two."""

    # Stopping.
    doubt: float = 0.3
    """Times ε: the share of the value that chance in the counts may still cost."""
    cheap_doubt: float = 0.15
    """The same, for as long as settling it is cheap."""
    cheap_doubt_share: float = 0.12
    """That is, while it has taken less than this share of the episodes."""
    doubt_episodes: float = 100.0
    """Over ε²: the most for that, since noisy rewards of equal mean never settle."""
    least_episodes: float = 20.0
    """Over ε, before any first stop. A world that looks trivial may have a rare branch."""
    least_learned_episodes: float = 80.0
    """Over ε, with noisy observations, where a state takes several sightings."""
    least_with_one_state: float = 250.0
    """Over ε, before believing that there is only one. A faint signal looks the same."""
    episodes_per_pair: float = 2.5
    """Over ε, for each pair of a level, when levels differ and looks are exact."""
    episodes_per_learned_pair: float = 6.0
    """The same with noisy observations."""
    least_without_reward: float = 100.0
    """Over ε, before giving up on any reward."""
    patience_without_reward: float = 3.0
    """Without reward, it runs this many times longer, and seeks states this many times rarer."""
    notable_growth: float = 1.03
    """Of the learned states, that counts as a discovery. Less is a state that comes and goes."""
    notable_pairs: float = 1.001
    """The same for the pairs tried with exact looks, where every new one is real."""
    quiet_growth: float = 1.3
    """Of the episodes since the last discovery, before stopping."""
    retries: int = 2
    """How often the closing checks may send it back to work, before it warns instead."""
    retry_growth: float = 2.0
    """Of the episodes, each time. Less would rarely change the outcome."""
    futile_shortfall: float = 0.001
    """Of the range of returns. It is small because a wasted step often costs very little."""

    # The model.
    presence_deviations: float = 4.0
    """By which a state's visits at a level must exceed the decoder's own mistakes."""
    most_lookalikes: int = 256
    """States that are compared pair by pair. More than this are left as they are."""
    lookalike_tries: int = 2
    """Of every action, before a state may be joined to another."""
    ample_lookalike_tries: int = 12
    """With these, even one action that leads elsewhere passes the stricter test."""
    lookalike_arrivals: int = 10
    """And the arrivals in it. With fewer, the test of pasts could not fail."""
    lookalike_overlap: float = 0.5
    """Of two states' pasts, for the test to be run."""
    lookalike_deviations: float = 4.0
    """Of χ², within which they are the same. Lower leaves spare states, higher joins real ones."""

    # The verdict.
    probed_episodes: int = 16
    """That are run three times at the start. Copies with different maps soon part in so many."""
    probed_share: float = 0.005
    """Of the budget: the most for each of those three."""
    measured_share: float = 0.05
    """Of the episodes, that measure the plan."""
    least_measured: float = 10.0
    """Over ε. A hundred episodes give a success rate to ±0.1."""
    most_measured: float = 100.0
    """Over ε. A narrower interval than this gives would change no conclusion."""
    fewest_measured: int = 20
    """A budget that cannot spare these is all spent on learning."""
    overestimate: float = 0.2
    """The share of the predicted value that may be lost. The best of noisy means is always high."""
    rare_reward_share: float = 0.005
    """A prize in fewer episodes than this, that the plan never wins, has an unknown cause."""
    few_prizes: int = 3
    """So has one that came only this often, in a short fit."""
    sightings_to_split: int = 4
    """Of a new state in noise: one for each of three folds, and one to spare."""
    untried_chance: float = 0.3
    """An untried pair is a problem if an episode could get there with this chance."""
    within_reach: float = 0.05
    """The chance of a state that counts toward `smallest_chance`, for a learner without an ε."""
    common_share: float = 0.2
    """Of an even share of a level's visits. A rarer state may be the decoder's own mistake."""
    blurred_separation: float = 3.3
    """States closer than this are confused more than 5% of the time."""
    memory_lags: tuple[int, ...] = (1, 4)
    """Earlier steps whose states are tested, besides the first two of the episode."""
    memory_odds: float = 15.0
    """For the past to matter. It is high, because every fit is tested and few need a warning."""
    least_memory: float = 0.05
    """Nats an episode, besides. A cue gives 0.69, and one rare look in the wrong state far less."""
    memory_tolerance: float = 0.1
    """Nats a step that the past may predict, as it does after a decoding error."""
    checked_levels: int = 24
    """That are searched for missed states by nearest neighbours, evenly spaced."""
    checked_rows: int = 400
    """At each. The search takes time as the square of this."""
    checked_sample_levels: int = 8
    """The same for `PCID`, whose whole fit is much quicker."""
    checked_sample_rows: int = 256
    """And its rows."""
    neighbours: int = 4
    """Of each observation. More would reach outside a small state."""
    shuffles: int = 16
    """That give the mean and variance of agreement by chance."""
    missed_deviations: float = 6.0
    """Above chance, for a missed state. It allows for a variance from so few shuffles."""
    missed_share: float = 0.06
    """Of the possible excess. Decoding errors alone give a few percent."""
    missed_odds: float = 12.0
    """For one feature, or the length of a step, to show a missed state."""
    stride_tolerance: float = 0.03
    """Nats a step by which the action may change that length."""


@dataclass(frozen=True)
class Context:
    """What a stage computes with. It holds no data and no environment."""

    kernels: Kernels
    rng: np.random.Generator
    tuning: Tuning = Tuning()
