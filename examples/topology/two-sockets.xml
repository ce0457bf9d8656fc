<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x0fffffff" nodeset="0x00000003" complete_cpuset="0x0fffffff" complete_nodeset="0x00000003" allowed_cpuset="0x0fffffff" allowed_nodeset="0x00000003" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x001fc07f" nodeset="0x00000001" complete_cpuset="0x001fc07f" complete_nodeset="0x00000001" gp_index="2">
      <object type="NUMANode" os_index="0" cpuset="0x001fc07f" nodeset="0x00000001" complete_cpuset="0x001fc07f" complete_nodeset="0x00000001" local_memory="274877906944" gp_index="3"/>
      <object type="Core" os_index="0" cpuset="0x00004001" nodeset="0x00000001" complete_cpuset="0x00004001" complete_nodeset="0x00000001" gp_index="4">
        <object type="PU" os_index="0" cpuset="0x00000001" nodeset="0x00000001" complete_cpuset="0x00000001" complete_nodeset="0x00000001" gp_index="5"/>
        <object type="PU" os_index="14" cpuset="0x00004000" nodeset="0x00000001" complete_cpuset="0x00004000" complete_nodeset="0x00000001" gp_index="6"/>
      </object>
      <object type="Core" os_index="1" cpuset="0x00008002" nodeset="0x00000001" complete_cpuset="0x00008002" complete_nodeset="0x00000001" gp_index="7">
        <object type="PU" os_index="1" cpuset="0x00000002" nodeset="0x00000001" complete_cpuset="0x00000002" complete_nodeset="0x00000001" gp_index="8"/>
        <object type="PU" os_index="15" cpuset="0x00008000" nodeset="0x00000001" complete_cpuset="0x00008000" complete_nodeset="0x00000001" gp_index="9"/>
      </object>
      <object type="Core" os_index="2" cpuset="0x00010004" nodeset="0x00000001" complete_cpuset="0x00010004" complete_nodeset="0x00000001" gp_index="10">
        <object type="PU" os_index="2" cpuset="0x00000004" nodeset="0x00000001" complete_cpuset="0x00000004" complete_nodeset="0x00000001" gp_index="11"/>
        <object type="PU" os_index="16" cpuset="0x00010000" nodeset="0x00000001" complete_cpuset="0x00010000" complete_nodeset="0x00000001" gp_index="12"/>
      </object>
      <object type="Core" os_index="3" cpuset="0x00020008" nodeset="0x00000001" complete_cpuset="0x00020008" complete_nodeset="0x00000001" gp_index="13">
        <object type="PU" os_index="3" cpuset="0x00000008" nodeset="0x00000001" complete_cpuset="0x00000008" complete_nodeset="0x00000001" gp_index="14"/>
        <object type="PU" os_index="17" cpuset="0x00020000" nodeset="0x00000001" complete_cpuset="0x00020000" complete_nodeset="0x00000001" gp_index="15"/>
      </object>
      <object type="Core" os_index="4" cpuset="0x00040010" nodeset="0x00000001" complete_cpuset="0x00040010" complete_nodeset="0x00000001" gp_index="16">
        <object type="PU" os_index="4" cpuset="0x00000010" nodeset="0x00000001" complete_cpuset="0x00000010" complete_nodeset="0x00000001" gp_index="17"/>
        <object type="PU" os_index="18" cpuset="0x00040000" nodeset="0x00000001" complete_cpuset="0x00040000" complete_nodeset="0x00000001" gp_index="18"/>
      </object>
      <object type="Core" os_index="5" cpuset="0x00080020" nodeset="0x00000001" complete_cpuset="0x00080020" complete_nodeset="0x00000001" gp_index="19">
        <object type="PU" os_index="5" cpuset="0x00000020" nodeset="0x00000001" complete_cpuset="0x00000020" complete_nodeset="0x00000001" gp_index="20"/>
        <object type="PU" os_index="19" cpuset="0x00080000" nodeset="0x00000001" complete_cpuset="0x00080000" complete_nodeset="0x00000001" gp_index="21"/>
      </object>
      <object type="Core" os_index="6" cpuset="0x00100040" nodeset="0x00000001" complete_cpuset="0x00100040" complete_nodeset="0x00000001" gp_index="22">
        <object type="PU" os_index="6" cpuset="0x00000040" nodeset="0x00000001" complete_cpuset="0x00000040" complete_nodeset="0x00000001" gp_index="23"/>
        <object type="PU" os_index="20" cpuset="0x00100000" nodeset="0x00000001" complete_cpuset="0x00100000" complete_nodeset="0x00000001" gp_index="24"/>
      </object>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[12-13]" gp_index="25">
        <object type="PCIDev" pci_busid="0000:12:00.0" pci_type="0302 [10de:2330] [10de:16c1] a1" gp_index="26"/>
        <object type="PCIDev" pci_busid="0000:13:00.0" pci_type="0207 [15b3:1021] [15b3:0041] 00" gp_index="27">
          <object type="OSDev" name="mlx5_0" osdev_type="3" gp_index="28">
            <info name="Port1State" value="4"/>
          </object>
          <object type="OSDev" name="ib0" osdev_type="2" gp_index="29">
            <info name="Port" value="1"/>
          </object>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x0fe03f80" nodeset="0x00000002" complete_cpuset="0x0fe03f80" complete_nodeset="0x00000002" gp_index="30">
      <object type="NUMANode" os_index="1" cpuset="0x0fe03f80" nodeset="0x00000002" complete_cpuset="0x0fe03f80" complete_nodeset="0x00000002" local_memory="274877906944" gp_index="31"/>
      <object type="Core" os_index="7" cpuset="0x00200080" nodeset="0x00000002" complete_cpuset="0x00200080" complete_nodeset="0x00000002" gp_index="32">
        <object type="PU" os_index="7" cpuset="0x00000080" nodeset="0x00000002" complete_cpuset="0x00000080" complete_nodeset="0x00000002" gp_index="33"/>
        <object type="PU" os_index="21" cpuset="0x00200000" nodeset="0x00000002" complete_cpuset="0x00200000" complete_nodeset="0x00000002" gp_index="34"/>
      </object>
      <object type="Core" os_index="8" cpuset="0x00400100" nodeset="0x00000002" complete_cpuset="0x00400100" complete_nodeset="0x00000002" gp_index="35">
        <object type="PU" os_index="8" cpuset="0x00000100" nodeset="0x00000002" complete_cpuset="0x00000100" complete_nodeset="0x00000002" gp_index="36"/>
        <object type="PU" os_index="22" cpuset="0x00400000" nodeset="0x00000002" complete_cpuset="0x00400000" complete_nodeset="0x00000002" gp_index="37"/>
      </object>
      <object type="Core" os_index="9" cpuset="0x00800200" nodeset="0x00000002" complete_cpuset="0x00800200" complete_nodeset="0x00000002" gp_index="38">
        <object type="PU" os_index="9" cpuset="0x00000200" nodeset="0x00000002" complete_cpuset="0x00000200" complete_nodeset="0x00000002" gp_index="39"/>
        <object type="PU" os_index="23" cpuset="0x00800000" nodeset="0x00000002" complete_cpuset="0x00800000" complete_nodeset="0x00000002" gp_index="40"/>
      </object>
      <object type="Core" os_index="10" cpuset="0x01000400" nodeset="0x00000002" complete_cpuset="0x01000400" complete_nodeset="0x00000002" gp_index="41">
        <object type="PU" os_index="10" cpuset="0x00000400" nodeset="0x00000002" complete_cpuset="0x00000400" complete_nodeset="0x00000002" gp_index="42"/>
        <object type="PU" os_index="24" cpuset="0x01000000" nodeset="0x00000002" complete_cpuset="0x01000000" complete_nodeset="0x00000002" gp_index="43"/>
      </object>
      <object type="Core" os_index="11" cpuset="0x02000800" nodeset="0x00000002" complete_cpuset="0x02000800" complete_nodeset="0x00000002" gp_index="44">
        <object type="PU" os_index="11" cpuset="0x00000800" nodeset="0x00000002" complete_cpuset="0x00000800" complete_nodeset="0x00000002" gp_index="45"/>
        <object type="PU" os_index="25" cpuset="0x02000000" nodeset="0x00000002" complete_cpuset="0x02000000" complete_nodeset="0x00000002" gp_index="46"/>
      </object>
      <object type="Core" os_index="12" cpuset="0x04001000" nodeset="0x00000002" complete_cpuset="0x04001000" complete_nodeset="0x00000002" gp_index="47">
        <object type="PU" os_index="12" cpuset="0x00001000" nodeset="0x00000002" complete_cpuset="0x00001000" complete_nodeset="0x00000002" gp_index="48"/>
        <object type="PU" os_index="26" cpuset="0x04000000" nodeset="0x00000002" complete_cpuset="0x04000000" complete_nodeset="0x00000002" gp_index="49"/>
      </object>
      <object type="Core" os_index="13" cpuset="0x08002000" nodeset="0x00000002" complete_cpuset="0x08002000" complete_nodeset="0x00000002" gp_index="50">
        <object type="PU" os_index="13" cpuset="0x00002000" nodeset="0x00000002" complete_cpuset="0x00002000" complete_nodeset="0x00000002" gp_index="51"/>
        <object type="PU" os_index="27" cpuset="0x08000000" nodeset="0x00000002" complete_cpuset="0x08000000" complete_nodeset="0x00000002" gp_index="52"/>
      </object>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[92-93]" gp_index="53">
        <object type="PCIDev" pci_busid="0000:92:00.0" pci_type="0302 [10de:2330] [10de:16c1] a1" gp_index="54"/>
        <object type="PCIDev" pci_busid="0000:93:00.0" pci_type="0207 [15b3:1021] [15b3:0041] 00" gp_index="55">
          <object type="OSDev" name="mlx5_1" osdev_type="3" gp_index="56">
            <info name="Port1State" value="4"/>
          </object>
          <object type="OSDev" name="ib1" osdev_type="2" gp_index="57">
            <info name="Port" value="1"/>
          </object>
        </object>
      </object>
    </object>
  </object>
</topology>
