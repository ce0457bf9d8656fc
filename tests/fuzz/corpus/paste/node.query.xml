<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<driver_version>570.124.06</driver_version>
	<cuda_version>12.8</cuda_version>
	<attached_gpus>2</attached_gpus>
	<gpu id="00000000:1B:00.0">
		<product_name>NVIDIA H200</product_name>
		<mig_mode>
			<current_mig>Enabled</current_mig>
			<pending_mig>Enabled</pending_mig>
		</mig_mode>
		<mig_devices>
			<mig_device>
				<index>0</index>
				<gpu_instance_id>2</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<device_attributes>
					<shared>
						<multiprocessor_count>16</multiprocessor_count>
						<copy_engine_count>3</copy_engine_count>
						<encoder_count>0</encoder_count>
						<decoder_count>3</decoder_count>
						<ofa_count>0</ofa_count>
						<jpg_count>3</jpg_count>
					</shared>
				</device_attributes>
				<fb_memory_usage>
					<total>71424 MiB</total>
					<used>22 MiB</used>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>16383 MiB</total>
					<used>0 MiB</used>
				</bar1_memory_usage>
			</mig_device>
			<mig_device>
				<index>1</index>
				<gpu_instance_id>2</gpu_instance_id>
				<compute_instance_id>1</compute_instance_id>
				<device_attributes>
					<shared>
						<multiprocessor_count>32</multiprocessor_count>
						<copy_engine_count>3</copy_engine_count>
						<encoder_count>0</encoder_count>
						<decoder_count>3</decoder_count>
						<ofa_count>0</ofa_count>
						<jpg_count>3</jpg_count>
					</shared>
				</device_attributes>
				<fb_memory_usage>
					<total>71424 MiB</total>
					<used>22 MiB</used>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>16383 MiB</total>
					<used>0 MiB</used>
				</bar1_memory_usage>
			</mig_device>
			<mig_device>
				<index>2</index>
				<gpu_instance_id>3</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<device_attributes>
					<shared>
						<multiprocessor_count>26</multiprocessor_count>
						<copy_engine_count>1</copy_engine_count>
						<encoder_count>0</encoder_count>
						<decoder_count>1</decoder_count>
						<ofa_count>0</ofa_count>
						<jpg_count>1</jpg_count>
					</shared>
				</device_attributes>
				<fb_memory_usage>
					<total>33280 MiB</total>
					<used>17 MiB</used>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>16383 MiB</total>
					<used>0 MiB</used>
				</bar1_memory_usage>
			</mig_device>
			<mig_device>
				<index>3</index>
				<gpu_instance_id>9</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<device_attributes>
					<shared>
						<multiprocessor_count>16</multiprocessor_count>
						<copy_engine_count>1</copy_engine_count>
						<encoder_count>0</encoder_count>
						<decoder_count>1</decoder_count>
						<ofa_count>1</ofa_count>
						<jpg_count>1</jpg_count>
					</shared>
				</device_attributes>
				<fb_memory_usage>
					<total>16384 MiB</total>
					<used>9 MiB</used>
				</fb_memory_usage>
				<bar1_memory_usage>
					<total>16383 MiB</total>
					<used>0 MiB</used>
				</bar1_memory_usage>
			</mig_device>
		</mig_devices>
		<accounting_mode>Disabled</accounting_mode>
		<driver_model>
			<current_dm>N/A</current_dm>
			<pending_dm>N/A</pending_dm>
		</driver_model>
		<uuid>GPU-6f1c02aa-41d7-93be-7c55-0d2e8b9a7f10</uuid>
		<minor_number>1</minor_number>
		<pci>
			<pci_device_id>233510DE</pci_device_id>
			<pci_bus_id>00000000:1B:00.0</pci_bus_id>
		</pci>
		<fb_memory_usage>
			<total>143771 MiB</total>
			<used>48 MiB</used>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>262144 MiB</total>
			<used>1 MiB</used>
		</bar1_memory_usage>
		<processes>None</processes>
	</gpu>
	<gpu id="00000000:9A:00.0">
		<product_name>NVIDIA H200</product_name>
		<mig_mode>
			<current_mig>Disabled</current_mig>
			<pending_mig>Disabled</pending_mig>
		</mig_mode>
		<mig_devices>None</mig_devices>
		<accounting_mode>Disabled</accounting_mode>
		<driver_model>
			<current_dm>N/A</current_dm>
			<pending_dm>N/A</pending_dm>
		</driver_model>
		<uuid>GPU-a93d5e71-2c08-f6b4-e1a9-84c7350b6d22</uuid>
		<minor_number>0</minor_number>
		<pci>
			<pci_device_id>233510DE</pci_device_id>
			<pci_bus_id>00000000:9A:00.0</pci_bus_id>
		</pci>
		<fb_memory_usage>
			<total>143771 MiB</total>
			<used>0 MiB</used>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>262144 MiB</total>
			<used>1 MiB</used>
		</bar1_memory_usage>
		<processes>None</processes>
	</gpu>
</nvidia_smi_log>
