//! The card's clocks, throttling and other users, through NVML.

use evidence::CardState;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;

use super::rounds::Reading;
use crate::sampler::card::find_card;

/// An idle card, or one held to clocks that its owner set, is not throttled.
const THROTTLES: [(ThrottleReasons, &str); 5] = [
    (ThrottleReasons::SW_POWER_CAP, "power cap"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "power brake"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, "temperature"),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, "critical temperature"),
    (ThrottleReasons::HW_SLOWDOWN, "hardware slowdown"),
];

const BRAKES: ThrottleReasons = ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN
    .union(ThrottleReasons::HW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_SLOWDOWN);

pub struct Nvml {
    library: nvml_wrapper::Nvml,
    bus_id: String,
    pub state: CardState,
}

impl Nvml {
    /// `workers` is how many of the card's processes are ours.
    pub fn open(workers: usize, warnings: &mut Vec<String>) -> Option<Self> {
        let open = || -> anyhow::Result<Self> {
            let library = nvml_wrapper::Nvml::init()?;
            let bus_id = find_card()?.map(|card| card.bus_id).unwrap_or_default();
            let device = library.device_by_pci_bus_id(bus_id.as_str())?;
            device.current_throttle_reasons()?;
            let state = CardState {
                name: device.name()?,
                driver: library.sys_driver_version()?,
                memory_clock_mhz: device.clock_info(Clock::Memory).ok(),
                power_limit_watts: device.enforced_power_limit().ok().map(|milliwatts| milliwatts / 1000),
                other_processes: device
                    .running_compute_processes()
                    .ok()
                    .map(|all| all.len().saturating_sub(workers)),
                ..CardState::default()
            };
            Ok(Self { library, bus_id, state })
        };
        let monitor = open()
            .map_err(|error| {
                warnings.push(format!("NVML is not available ({error}), so throttling goes unseen."))
            })
            .ok()?;
        let others = monitor.state.other_processes.filter(|&count| count > 0);
        warnings.extend(
            others.map(|count| format!("{count} other processes hold the card; stop them for steady times.")),
        );
        Some(monitor)
    }

    /// Also notes the clock and the reasons. A card that stops answering counts as braked.
    pub fn read(&mut self) -> Reading {
        let lost = Reading { is_braked: true, ..Reading::default() };
        let Ok(device) = self.library.device_by_pci_bus_id(self.bus_id.as_str()) else { return lost };
        let clock_mhz = device.clock_info(Clock::SM).ok();
        if let Some(clock) = clock_mhz {
            let [low, high] = self.state.sm_clock_mhz.unwrap_or([clock; 2]);
            self.state.sm_clock_mhz = Some([low.min(clock), high.max(clock)]);
        }
        let Ok(reasons) = device.current_throttle_reasons() else { return lost };
        let active: Vec<_> = THROTTLES
            .iter()
            .filter(|(reason, _)| reasons.intersects(*reason))
            .map(|(_, name)| name.to_string())
            .collect();
        self.state.throttling.extend(active.iter().cloned());
        self.state.throttling.sort();
        self.state.throttling.dedup();
        Reading { clock_mhz, is_capped: !active.is_empty(), is_braked: reasons.intersects(BRAKES) }
    }
}
